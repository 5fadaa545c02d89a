//! Whom a request to the page is for, and what it asks for.

use std::net::IpAddr;

use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use percent_encoding::percent_decode_str;
use tenon_control::overview::{LONGEST_FILTER, Selection};

/// The port does not matter: `kubectl port-forward` may use any.
pub fn is_for_loopback(request: &Parts) -> bool {
    let authority = request.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

pub fn selection(query: &str) -> Result<Selection, String> {
    let mut selection = Selection::default();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
        match name {
            "filter" if value.chars().count() > LONGEST_FILTER => {
                return Err(format!("the filter is too long: use at most {LONGEST_FILTER} characters"));
            }
            "filter" => selection.filter = value,
            "sort" => selection.order = value.parse()?,
            _ => return Err(format!("{name:?} is not a parameter: use filter or sort")),
        }
    }
    Ok(selection)
}

#[cfg(test)]
mod tests {
    use tenon_control::overview::NodeOrder;

    use super::*;

    #[test]
    fn only_the_names_of_loopback_pass() {
        let passes =
            |host| is_for_loopback(&http::Request::get("/").header(HOST, host).body(()).unwrap().into_parts().0);
        for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:8082", "127.3.2.1", "[::1]:8082"] {
            assert!(passes(host), "{host}");
        }
        for host in ["", "site.example", "localhost.example:8082", "127.0.0.1.example", "localhost@example", "0.0.0.0"]
        {
            assert!(!passes(host), "{host}");
        }
        assert!(!is_for_loopback(&http::Request::new(()).into_parts().0));
    }

    #[test]
    fn a_query_is_decoded_or_refused_with_the_remedy() {
        let expected = Selection { filter: "a b+&".into(), order: NodeOrder::Newest };
        assert_eq!(selection("filter=a+b%2B%26&sort=newest"), Ok(expected));
        assert!(selection("sort=size").unwrap_err().contains("emptiest"));
        assert!(selection("limit=5").unwrap_err().contains("filter or sort"));
        assert!(selection(&format!("filter={}", "x".repeat(LONGEST_FILTER + 1))).is_err());
    }
}
