use tenon_model::SignedDuration;

/// What goes wrong between the controllers and the cluster. Each number is a probability, drawn from the seed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// Watch events and replies arrive up to this much later.
    pub lag: SignedDuration,
    /// Per watch event: the watch breaks, and the kind is listed again.
    pub relist: f64,
    /// Per edit: another writer got there first.
    pub conflict: f64,
    /// Per write or cloud request: it times out, and half the time has taken effect.
    pub lost_reply: f64,
    /// Per write or cloud request: it is turned away.
    pub throttle: f64,
    /// Per effect: the controllers crash before it is sent.
    pub crash: f64,
}

impl Faults {
    /// Some of everything.
    pub const ROUGH: Self = Self {
        lag: SignedDuration::from_secs(2),
        relist: 0.01,
        conflict: 0.05,
        lost_reply: 0.05,
        throttle: 0.05,
        crash: 0.005,
    };
}
