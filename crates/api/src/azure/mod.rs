//! Azure's virtual machine sizes and retail prices, the AKSNodeClass, and what it does to a size.

mod class;
pub mod labels;
mod listing;
mod size;
mod sizing;

pub use class::{AksNodeClass, ImageFamily};
pub use listing::Listing;
pub(crate) use listing::PLACEHOLDER_PRICE;
pub use size::Size;
pub use sizing::Sizing;

pub(crate) use class::check_spec;
pub(crate) use sizing::with_class_views;

pub const KIND: &str = "AKSNodeClass";
