//! Which offerings could serve a claim, on any cloud.

use tenon_control::{Listing, allowed_offerings};
use tenon_model::{Catalog, NodeClaim};

use crate::overlaid_requests;

/// Those that the claim allows, that hold its requests and that agree with its labels, on sale or not.
pub fn suitable_offerings<'a>(catalog: &'a Catalog, claim: &NodeClaim) -> Vec<Listing<'a>> {
    let mut requests = claim.requests.clone();
    requests -= &overlaid_requests(claim);
    let mut offers = allowed_offerings(catalog, claim);
    offers.retain(|(listed, offering)| {
        let mut labels = listed.labels.iter().chain(offering.labels.iter());
        requests.fits_in(&listed.allocatable)
            && labels.all(|(key, value)| claim.meta.labels.get_name(key).is_none_or(|wanted| wanted == value))
    });
    offers
}
