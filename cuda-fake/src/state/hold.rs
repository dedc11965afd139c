//! A call that a test holds back.

pub struct Hold {
    pub id: u64,
    pub function: String,
    pub is_reached: bool,
}
