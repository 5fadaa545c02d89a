//! What `tenon convert` must be told about a kOps cluster.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use tenon_api::InputError;
use tenon_convert::KopsOptions;

/// EC2's limit.
const LARGEST_USER_DATA: u64 = 16 << 10;

#[derive(clap::Args)]
pub struct KopsArgs {
    /// An InstanceGroup's nodeupscript.sh. May be repeated
    #[arg(long, value_name = "GROUP=FILE", value_parser = assignment)]
    user_data: Vec<(String, PathBuf)>,
    /// A copy of the kOps state store, or of one cluster's folder in it, to take user data from
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Also convert the node groups that are still autoscaling groups
    #[arg(long)]
    all_groups: bool,
    /// The root device of the groups' images, such as /dev/sda1
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    root_device: Option<String>,
}

impl KopsArgs {
    pub fn load(&self) -> Result<KopsOptions, InputError> {
        let mut user_data = BTreeMap::new();
        for (group, path) in &self.user_data {
            if user_data.insert(group.clone(), script(path)?).is_some() {
                return Err(InputError::new(format!("--user-data names {group:?} twice"), "give each group one file"));
            }
        }
        let stored_user_data = self.state_dir.as_deref().map(stored_scripts).transpose()?.unwrap_or_default();
        Ok(KopsOptions {
            user_data,
            stored_user_data,
            all_groups: self.all_groups,
            root_device: self.root_device.clone(),
        })
    }
}

fn assignment(text: &str) -> Result<(String, PathBuf), &'static str> {
    let pair = text.split_once('=').filter(|(group, file)| !group.is_empty() && !file.is_empty());
    pair.map(|(group, file)| (group.into(), file.into())).ok_or("write GROUP=FILE, such as nodes=nodeupscript.sh")
}

fn script(path: &Path) -> Result<String, InputError> {
    const REMEDY: &str = "give the group's nodeupscript.sh from the state store";
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_USER_DATA + 1).read_to_end(&mut bytes))
        .map_err(unreadable(path))?;
    if bytes.len() as u64 > LARGEST_USER_DATA {
        return Err(InputError::new(format!("{} is over EC2's 16 KiB for user data", path.display()), REMEDY));
    }
    String::from_utf8(bytes).map_err(|_| InputError::new(format!("{} is not UTF-8 text", path.display()), REMEDY))
}

/// By cluster and group. A folder's name stands for its cluster's, so that one cluster never gets another's script.
fn stored_scripts(store: &Path) -> Result<BTreeMap<(String, String), String>, InputError> {
    const GROUPS: &str = "igconfig/node";
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let store = store.canonicalize().map_err(unreadable(store))?;
    let clusters = if store.join(GROUPS).is_dir() { vec![store.clone()] } else { children(&store)? };
    let mut scripts = BTreeMap::new();
    for cluster in clusters.iter().filter(|cluster| cluster.join(GROUPS).is_dir()) {
        for group in children(&cluster.join(GROUPS))? {
            let path = group.join("nodeupscript.sh");
            if path.exists() {
                scripts.insert((name(cluster), name(&group)), script(&path)?);
            }
        }
    }
    if scripts.is_empty() {
        let problem = format!("{} holds no CLUSTER/{GROUPS}/GROUP/nodeupscript.sh", store.display());
        return Err(InputError::new(problem, "copy the state store after `kops update cluster --yes`"));
    }
    Ok(scripts)
}

fn children(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(unreadable(folder))
}

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> InputError {
    move |error| {
        InputError::new(format!("cannot read {}: {error}", path.display()), "check the path and its permissions")
    }
}
