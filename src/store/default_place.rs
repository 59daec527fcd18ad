//! Where `serve` keeps a model's state unless told otherwise.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::read::Stored;
use crate::network::ModelSpec;

/// A link in a default directory to the model that it is named after.
const LINK: &str = "model";

/// It goes by the model's full path, so it lasts through edits, and no two models share one.
pub fn default_directory(model: &Path) -> Result<PathBuf> {
    let advice = "pass --state DIR";
    let home = dirs::state_dir().or_else(dirs::data_local_dir);
    let home = home.with_context(|| format!("there is no home to keep state in; {advice}"))?;
    let model = std::path::absolute(model)?;
    let is_stream = !model.is_file() || model.starts_with("/dev/fd") || model == *"/dev/stdin";
    let shown = model.display();
    ensure!(!is_stream, "{shown} is not a file that state can be named after; {advice}");

    Ok(home.join("beliefd").join(name_for(&full_path(&model)?)))
}

fn name_for(model: &Path) -> String {
    let hash = crate::hash::stable_hash(model.as_os_str().as_encoded_bytes());
    let stem = model.file_stem().unwrap_or_default().to_string_lossy();
    format!("{}-{hash:016x}", &stem[..stem.floor_char_boundary(64)])
}

fn full_path(model: &Path) -> Result<PathBuf> {
    let model = std::path::absolute(model)?;
    let (folder, name) = model.parent().zip(model.file_name()).context("it is not a file")?;
    Ok(folder.canonicalize()?.join(name))
}

/// Notes whose state a default directory has, so that it can be known if the model moves.
pub fn link_to_model(directory: &Path, model: &Path) -> Result<()> {
    let (link, model) = (directory.join(LINK), full_path(model)?);
    if link.read_link().ok().as_ref() != Some(&model) {
        _ = std::fs::remove_file(&link);
        // Not every file system has links, and the state does not need one.
        _ = std::os::unix::fs::symlink(model, link);
    }
    Ok(())
}

/// Refuses to start a new default directory beside the state that this model had under another path.
pub fn check_not_moved(directory: &Path, model: &Path, spec: &ModelSpec) -> Result<()> {
    let model = full_path(model)?;
    let others =
        directory.parent().filter(|_| !directory.exists()).and_then(|all| all.read_dir().ok());
    let mut others = others.into_iter().flatten().flatten().map(|entry| entry.path());
    match others.find(|other| is_left_behind(other, &model, spec)) {
        None => Ok(()),
        Some(old) => bail!(
            "this model has no state, but seems to have been moved: {old:?} has that of a model like it. To go on \
             with that, run: mv {old:?} {directory:?}; to start afresh, run: mkdir {directory:?}"
        ),
    }
}

fn is_left_behind(other: &Path, model: &Path, spec: &ModelSpec) -> bool {
    let name = other.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.rsplit_once('-').map_or("", |(stem, _)| stem);
    // With no link, the directory's name still shows whether its model was in this one's folder.
    let beside =
        model.with_file_name(stem).with_added_extension(model.extension().unwrap_or_default());
    let was_at =
        other.join(LINK).read_link().ok().or((name_for(&beside) == name).then_some(beside));
    if was_at.as_deref().is_some_and(Path::exists) {
        return false;
    }
    let Some(old) = Stored::unused_model(other) else { return false };
    let names = foldhash::HashSet::from_iter(old.nodes.0.iter().map(|(name, _)| name));
    let shared = spec.nodes.0.iter().filter(|(name, _)| names.contains(name)).count();
    // If nothing shows that the old model has gone, the likeness must be closer.
    let renamed = if was_at.is_some() { shared == names.len() } else { old == *spec };
    renamed || (model.file_stem().is_some_and(|own| own == stem) && 2 * shared > names.len())
}
