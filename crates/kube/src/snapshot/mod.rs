//! Copies what planning and simulation need from a live cluster, with nothing but list requests.

mod allowed;
mod sieve;

use std::io::Write;

use serde_json::Value;

use crate::cluster::Failure;
use crate::{Cluster, Error, Resource};
use allowed::Subject;
use sieve::Sieve;

#[derive(Default)]
struct Contents {
    objects: usize,
    denied: Vec<Resource>,
}

/// Writes a JSON `List`, one object to a line. It is not closed after an error, so it cannot pass for a whole one.
///
/// Returns the kinds that it had to leave out, because the account may not list them.
pub async fn snapshot(cluster: &Cluster, out: &mut impl Write) -> Result<Vec<Resource>, Error> {
    let mut contents = Contents::default();
    write!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#).map_err(Error::Output)?;
    for subject in allowed::subjects() {
        copy(cluster, &subject, out, &mut contents).await?;
    }
    writeln!(out, "\n]}}").and_then(|()| out.flush()).map_err(Error::Output)?;
    Ok(contents.denied)
}

async fn copy(
    cluster: &Cluster,
    subject: &Subject,
    out: &mut impl Write,
    contents: &mut Contents,
) -> Result<(), Error> {
    let resource = subject.resource;
    let sieve = Sieve::new(&subject.paths);
    let mut token = String::new();
    loop {
        let page = match cluster.page(resource, &token).await {
            Ok(page) => page,
            Err(failure) if token.is_empty() && failure.is(404) => return Ok(()),
            Err(failure) if token.is_empty() && failure.is(403) && !subject.essential => {
                contents.denied.push(resource);
                return Ok(());
            }
            Err(failure) => return Err(cluster.list_error(resource, failure)),
        };
        for item in page.items.unwrap_or_default() {
            let whole = serde_json::from_str(item.get()).map_err(|e| cluster.list_error(resource, Failure::from(e)))?;
            let mut object: Value = sieve.apply(whole);
            object["apiVersion"] = resource.api_version.into();
            object["kind"] = resource.kind.into();
            let separator = if contents.objects == 0 { "" } else { "," };
            write!(out, "{separator}\n{object}").map_err(Error::Output)?;
            contents.objects += 1;
        }
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(());
        }
    }
}
