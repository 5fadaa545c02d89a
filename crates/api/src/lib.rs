//! Wire types, CRDs and manifest reading.
