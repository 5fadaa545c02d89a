//! Saves the old objects, one to a file, in forms that `kubectl create` and `aws ec2 create-tags` take back.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::object::{Object, PROVISIONER_NAME};
use crate::survey::is_old;
use crate::{Error, Plan, Survey};

/// What an earlier run saved stays, as that run may have changed the object since.
pub fn save(folder: &Path, survey: &Survey, plan: &Plan) -> Result<(), Error> {
    let nodes = survey.nodes.iter().filter(|node| is_old(node)).cloned().collect();
    let kinds = [
        ("awsnodetemplates", &survey.templates),
        ("provisioners", &survey.provisioners),
        ("machines", &survey.machines),
        ("nodes", &nodes),
    ];
    for (kind, objects) in kinds {
        for mut object in objects.iter().cloned() {
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.retain(|field, _| !["managedFields", "resourceVersion"].contains(&field.as_str()));
            }
            keep(&folder.join(kind), object.name(), &object)?;
        }
    }
    for id in &plan.instances {
        if let Some(provisioner) = survey.instances[id].tags.get(PROVISIONER_NAME) {
            let request = json!({"Resources": [id], "Tags": [{"Key": PROVISIONER_NAME, "Value": provisioner}]});
            keep(&folder.join("tags"), id, &request)?;
        }
    }
    Ok(())
}

fn keep(folder: &Path, name: &str, object: &Json) -> Result<(), Error> {
    let path = folder.join(format!("{name}.json"));
    let saved = fs::read(&path).ok().and_then(|text| serde_json::from_slice::<Json>(&text).ok());
    let differs = |field: &str| saved.as_ref().map(|saved| saved["metadata"][field] != object["metadata"][field]);
    if differs("uid") == Some(true) {
        let problem = format!("{} holds another {}, from an earlier migration", path.display(), object.title());
        return Err(Error::new(problem, "give --save-to a new folder"));
    }
    if differs("generation") == Some(false) {
        return Ok(());
    }
    write(folder, &path, object).map_err(|error| {
        Error::new(format!("cannot save {}: {error}", path.display()), "give --save-to a folder that can be written")
    })
}

/// Whole or not at all, and for its owner alone: user data may hold secrets.
fn write(folder: &Path, path: &Path, object: &Json) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let partial = path.with_extension("partial");
    let mut file = File::create(&partial)?;
    file.write_all(format!("{object:#}\n").as_bytes())?;
    file.sync_all()?;
    fs::rename(partial, path)?;
    File::open(folder)?.sync_all()
}
