use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::document::unreadable;
use crate::error::{InputError, Result};

pub(super) struct Source {
    pub path: PathBuf,
    /// The user did not name it, so it need not be a manifest.
    pub in_folder: bool,
}

/// Replaces each folder with the YAML and JSON files under it, in order of name.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            sources.push(Source { path: path.clone(), in_folder: false });
            continue;
        }
        let before = sources.len();
        walk(path, &mut BTreeSet::new(), &mut sources)?;
        if sources.len() == before {
            let error = InputError::new("the folder has no .yaml, .yml or .json file", "name the files one by one");
            return Err(error.in_file(&path.display().to_string(), ""));
        }
    }
    Ok(sources)
}

/// `seen` keeps symbolic links from leading in circles.
fn walk(folder: &Path, seen: &mut BTreeSet<PathBuf>, sources: &mut Vec<Source>) -> Result<()> {
    let failed = |error| unreadable(error).in_file(&folder.display().to_string(), "");
    if !seen.insert(folder.canonicalize().map_err(failed)?) {
        return Ok(());
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed)?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    for path in visible.map(fs::DirEntry::path).collect::<BTreeSet<_>>() {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            walk(&path, seen, sources)?;
        } else if ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            sources.push(Source { path, in_folder: true });
        }
    }
    Ok(())
}
