//! How much input Tenon accepts. `docs/input.md` states the same numbers.

/// A dump of 150,000 pods as indented JSON with managed fields takes about 4 GiB.
pub const SOURCE_BYTES: u64 = 16 << 30;
/// The text of one object, or of one item of a List. etcd stores at most 1.5 MiB.
pub const OBJECT_BYTES: usize = 32 << 20;
/// The keys and values of one object.
pub const OBJECT_VALUES: usize = 2_000_000;
pub const NESTING: usize = 128;
/// What the anchors of one document may hold, and what aliases may add to a source beyond [`ALIAS_GROWTH`].
pub const ALIAS_BYTES: usize = 256 << 20;
/// How many times its own size a source may gain through aliases.
pub const ALIAS_GROWTH: usize = 50;
/// Documents and List items in one source, skipped kinds included.
pub const OBJECTS: usize = 5_000_000;
/// The resource names in one list of requests, limits or capacity.
pub const RESOURCE_NAMES: usize = 1000;
/// Pods and replicas together.
pub const PODS: u64 = 1_000_000;
/// The offerings of a catalog file.
pub const OFFERINGS: usize = 1_000_000;
/// A trace is held in memory whole.
pub const TRACE_BYTES: u64 = 256 << 20;
