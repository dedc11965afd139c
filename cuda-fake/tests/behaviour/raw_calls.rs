//! Short ways to call the raw driver. The suite that also runs on a GPU shares them.

macro_rules! status {
    ($call:expr) => {
        // SAFETY: the tests pass live host memory, and only handles that the driver or the fake checks.
        unsafe { $call }
    };
}

macro_rules! ok {
    ($call:expr) => {
        fails!($call, CUDA_SUCCESS)
    };
}

macro_rules! fails {
    ($call:expr, $code:expr) => {
        assert_eq!(status!($call), $code, "{}", stringify!($call))
    };
}

/// The result that a call writes through `$out`.
macro_rules! get {
    ($out:ident => $call:expr) => {{
        let mut value = Default::default();
        let $out = &raw mut value;
        ok!($call);
        value
    }};
}
