//! Joining small files. The commit says that no data changed, so streams pass over it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::json;
use wasmill_model::{Options, Result, Zone};

use super::Maintenance;
use crate::{
    layout::Layout,
    log::{Actions, DataFile, PartitionValues, Snapshot},
    read::FileReader,
    write::{FileSettings, Stage},
};

/// One call rewrites about this many files' worth, and leaves the rest to the next.
const MAX_FILES_WRITTEN: u64 = 16;

/// Returns how many files were replaced, and by how many. If a writer changes one of them meanwhile, it
/// wins and nothing is done.
pub fn compact(table: &mut Snapshot, settings: &Maintenance) -> Result<(u64, u64)> {
    // Joining files by age would undo their clustering.
    if table.protocol.lists("clustering") {
        return Ok((0, 0));
    }
    let (log, layout) = (table.log.clone(), Arc::new(Layout::new(&table.metadata)?));
    let reader = FileReader::new(&log, &layout, layout.all(), Zone::UTC)?;
    let files =
        FileSettings { max_bytes: settings.target_file_bytes, ..FileSettings::parse(&Options::default())? };
    let mut actions =
        Actions { info: json!({"operation": "OPTIMIZE", "isBlindAppend": false}), ..Actions::default() };
    for (values, small) in plan(table, &layout, settings) {
        let mut stage = Stage::new(&log, &table.metadata, &layout, files.clone());
        for file in small {
            reader.read_whole(file, &mut |rows| stage.add_to(&values, &rows))?;
            actions.removes.push(file.clone());
        }
        actions.adds.extend(stage.finish()?);
    }
    if actions.removes.is_empty() {
        return Ok((0, 0));
    }
    actions.adds.iter_mut().chain(&mut actions.removes).for_each(|file| file.data_change = false);
    let joined: HashSet<_> = actions.removes.iter().map(|file| file.path.clone()).collect();
    let tolerates =
        |other: &Actions| other.removes.iter().chain(&other.adds).all(|file| !joined.contains(&file.path));
    match table.commit(&mut actions, &tolerates)? {
        true => Ok((actions.removes.len() as u64, actions.adds.len() as u64)),
        false => log.delete(&actions.adds).map(|()| (0, 0)),
    }
}

/// The files to join in each partition, oldest first, so that rows keep their order.
fn plan<'a>(
    table: &'a Snapshot,
    layout: &Layout,
    settings: &Maintenance,
) -> BTreeMap<PartitionValues, Vec<&'a DataFile>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for file in table.files.values().filter(|file| file.bytes() < settings.target_file_bytes / 4) {
        let names = layout.partitions.iter().map(|column| layout.physical[*column].name());
        let values = names.map(|name| (name.clone(), file.partition_value(name).flatten().map(String::from)));
        partitions.entry(values.collect()).or_default().push(file);
    }
    let mut budget = settings.target_file_bytes.saturating_mul(MAX_FILES_WRITTEN);
    partitions.retain(|_, files| {
        if files.len() < settings.min_files {
            return false;
        }
        files.sort_by_key(|file| file.modification_time);
        let affordable = files
            .iter()
            .take_while(|file| budget.checked_sub(file.bytes()).map(|left| budget = left).is_some());
        files.truncate(affordable.count());
        files.len() > 1
    });
    partitions
}
