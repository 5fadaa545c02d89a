//! An old selector is one map whose entries must all match, and whose values may list alternatives. v1 has a list of
//! terms, any of which may match, and takes values literally.

use serde_json::{Value as Json, json};
use tenon_api::InputError;

use super::edit::{entries, text};
use crate::Result;
use crate::notes::Notes;

const MOST_TERMS: usize = 30;

pub fn terms(field: &str, selector: &Json, subject: &str, notes: &mut Notes) -> Result<Json> {
    let invalid = |problem: String, remedy: &str| InputError::new(format!("{field} {problem}"), remedy);
    let (ids, mut filters): (Vec<_>, Vec<_>) = entries(selector).partition(|(key, _)| is_ids(key));
    if !ids.is_empty() && !filters.is_empty() {
        let keys: Vec<_> = filters.drain(..).map(|(key, _)| key).collect();
        let note =
            format!("{field} lost {keys:?}, as v1 cannot filter a list of ids; remove the ids that do not match");
        notes.add_for_cluster(subject, note);
    }
    let mut terms = vec![json!({})];
    for (key, list) in ids.into_iter().chain(filters) {
        let values: Vec<_> = text(list).split(',').map(str::trim).filter(|value| !value.is_empty()).collect();
        if values.is_empty() {
            return Err(invalid(format!("has no value for {key:?}"), "give one, or \"*\" for any"));
        }
        if terms.len() * values.len() > MOST_TERMS {
            let problem = format!("needs more than the {MOST_TERMS} terms that v1 allows");
            return Err(invalid(problem, "give the resources one tag, and select by that"));
        }
        let with = |term: &Json, value: &str| {
            let mut term = term.clone();
            *match (field, key) {
                _ if is_ids(key) => &mut term["id"],
                ("amiSelector", "aws::name") => &mut term["name"],
                ("amiSelector", "aws::owners") => &mut term["owner"],
                _ => &mut term["tags"][key],
            } = value.into();
            term
        };
        terms = terms.iter().flat_map(|term| values.iter().map(|value| with(term, value))).collect();
    }
    if terms.iter().any(|term| entries(term).map(|(key, _)| key).eq(["owner"])) {
        return Err(invalid("names only owners, which v1 refuses".into(), "add aws::name or a tag"));
    }
    terms.retain(|term| *term != json!({}));
    Ok(terms.into())
}

fn is_ids(key: &str) -> bool {
    matches!(key, "aws-ids" | "aws::ids")
}
