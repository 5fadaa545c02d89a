//! Resources, requirements, pod shapes, pools, the catalog and money.
