//! The macros that the generated types are written with. They are expanded hundreds of times, so
//! each trait that they add shows in the build time.

/// A C enum. The library may return values that the header does not list, so it is an integer.
macro_rules! enumeration {
    ($name:ident: $integer:ty) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub $integer);

        impl std::ops::BitOr for $name {
            type Output = Self;
            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl std::ops::BitOrAssign for $name {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }

        impl std::ops::BitAnd for $name {
            type Output = Self;
            #[inline]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }
    };
}

macro_rules! status {
    ($name:ident) => {
        /// The status of a call. It can hold codes that are newer than these bindings.
        #[must_use]
        #[repr(transparent)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub c_uint);

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "{}({})", stringify!($name), self.0),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                let name = self.name().unwrap_or(concat!("unknown ", stringify!($name)));
                write!(f, "{name} ({})", self.0)
            }
        }
    };
}

/// A C struct or union: `Copy`, and zeroed by default.
macro_rules! plain_data {
    ($name:ident) => {
        impl Copy for $name {}

        impl Clone for $name {
            #[inline]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: it holds only numbers, raw pointers and optional function pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    };
}

/// What a handle points to.
macro_rules! opaque {
    ($name:ident) => {
        #[repr(C)]
        pub struct $name {
            _opaque: [u8; 0],
        }
    };
}
