//! Random work on shards, checked against a plain map through commits, spills and restores.

use std::collections::BTreeMap;

use rand::{Rng, SeedableRng, rngs::StdRng};
use wasmill_model::{Result, types::parse_schema};
use wasmill_storage::LocalStore;

use crate::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, i64)>;

struct Bench {
    folder: tempfile::TempDir,
    manifest: Manifest,
    shards: Vec<Shard>,
    batch: u64,
}

fn layout(value: &str) -> Layout {
    let (key, value) = (parse_schema("k BIGINT").unwrap(), parse_schema(value).unwrap());
    Layout { name: String::new(), kind: "test", key, value, scans: Scans::Ranges, evolves: true }
}

impl Bench {
    fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            manifest: Manifest::default(),
            shards: Vec::new(),
            batch: 0,
        }
    }

    fn restart(&mut self, shards: usize, memory: u64, layout: Layout) -> Result<()> {
        let spill = Spill::new(Budget::new(memory, self.folder.path().join("spill")));
        let next = self.manifest.with_tables([("op", &layout)].into_iter());
        let operators = [("op", &[layout][..])];
        self.shards =
            (0..shards).map(|i| Shard::new(groups_of(i, shards), &operators, &next, spill.clone())).collect();
        self.shards.iter_mut().try_for_each(|shard| {
            shard.restore(&LocalStore, self.folder.path(), &self.manifest, &operators)
        })?;
        self.manifest = next;
        Ok(())
    }

    /// The first byte picks the group, so that a prefix lies within one table.
    fn table(&mut self, key: &[u8]) -> &mut Table {
        let group = key_group(&key[..1]);
        let state = self
            .shards
            .iter_mut()
            .map(|shard| &mut shard.operators[0])
            .find(|state| state.groups().contains(&group));
        &mut state.unwrap().group(group)[0]
    }

    fn commit(&mut self, early: bool) {
        let to =
            Destination { store: &LocalStore, folder: self.folder.path(), batch: self.batch, attempt: "a" };
        if early {
            return self.shards.iter_mut().for_each(|shard| shard.relieve(to).unwrap());
        }
        let reports = self.shards.iter_mut().map(|shard| shard.commit(to, &self.manifest).unwrap()).collect();
        self.manifest.record(self.batch, reports);
        self.batch += 1;
    }

    fn collect(&mut self, through: Option<i64>) -> Model {
        let mut found = Model::new();
        let mut note = |entry: Entry| {
            assert!(found.insert(entry.key.into(), (entry.value.into(), entry.expiry)).is_none());
            Ok(())
        };
        for table in self.shards.iter_mut().flat_map(|shard| shard.operators[0].each(0)) {
            match through {
                Some(through) => table.expire(through, &mut note).unwrap(),
                None => table.for_each(&mut note).unwrap(),
            }
        }
        found
    }
}

#[test]
fn state_equals_a_plain_map_whatever_happens() {
    for seed in 0..6 {
        let scans = [Scans::Ranges, Scans::Families { suffix: 1 }][seed as usize % 2];
        let (mut random, mut bench, mut model) = (StdRng::seed_from_u64(seed), Bench::new(), Model::new());
        for round in 0..40 {
            if round % 8 == 0 {
                let memory = [0, 300_000, u64::MAX][random.random_range(0..3)];
                bench
                    .restart(random.random_range(1..5), memory, Layout { scans, ..layout("v BINARY") })
                    .unwrap();
            }
            assert!(bench.collect(None) == model, "seed {seed}, round {round}");
            for _ in 0..200 {
                let key = vec![random.random_range(240..=255), random.random_range(0..40)];
                let time = (round + random.random_range(-2..20)) * 400_000;
                match random.random_range(0..100) {
                    0 => bench.commit(true),
                    1 => {
                        let due: Model =
                            model.extract_if(.., |_, (_, expiry)| *expiry <= round * 400_000).collect();
                        assert!(bench.collect(Some(round * 400_000)) == due, "seed {seed}, round {round}");
                    }
                    2..10 => {
                        let mut keys = Vec::new();
                        let mut note = |entry: Entry| {
                            keys.push(entry.key.to_vec());
                            Ok(keys.len() < 5)
                        };
                        let (table, after) =
                            (bench.table(&key), if scans == Scans::Ranges { &key[..] } else { &[] });
                        match scans {
                            Scans::Ranges => table.scan(&key[..1], Some(after), &mut note).unwrap(),
                            _ => table.scan_family((&key[..1]).into(), note).unwrap(),
                        }
                        assert!(
                            keys.iter().eq(model.keys().filter(|k| k[0] == key[0] && k[..] > *after).take(5)),
                            "seed {seed}"
                        );
                    }
                    10..25 => {
                        assert_eq!(bench.table(&key).remove(&key).unwrap(), model.remove(&key).is_some())
                    }
                    choice => {
                        let value = vec![choice; random.random_range(0..4000)];
                        let expiry = if choice % 2 == 0 { NEVER } else { time };
                        bench.table(&key).put(&key, &value, expiry).unwrap();
                        model.insert(key, (value, expiry));
                    }
                }
            }
            bench.commit(false);
            assert!(bench.manifest.file_names().count() < 100, "seed {seed}: old files must be dropped");
        }
    }
}

#[test]
fn a_sliding_window_of_entries_keeps_its_families_and_its_size() {
    let mut table = Table::new(Scans::Families { suffix: 8 });
    let (mut random, mut model) = (StdRng::seed_from_u64(1), Model::new());
    let mut sizes = Vec::new();
    for round in 0..60i64 {
        for serial in round * 500..(round + 1) * 500 {
            let key = [&[random.random_range(0..200)], &serial.to_be_bytes()[..]].concat();
            let expiry = (round + random.random_range(0..4)) << 20;
            table.put_new((&key).into(), &[0; 100], expiry).unwrap();
            model.insert(key, (Vec::new(), expiry));
        }
        let mut forget = |entry: Entry| {
            model.remove(entry.key).unwrap();
            Ok(())
        };
        table.expire(round << 20, &mut forget).unwrap();
        table.mark_clean().unwrap();
        let family = [random.random_range(0..200)];
        table.prefetch(&[Key::from(&family).hash; 2]);
        let mut expected = model.keys().filter(|key| key[..1] == family);
        table.scan_family((&family).into(), |entry| Ok(expected.next().unwrap() == entry.key)).unwrap();
        assert!(expected.next().is_none() && table.len() == model.len(), "round {round}");
        assert!(model.values().all(|(_, expiry)| *expiry > round << 20));
        // The index of whole keys comes and goes.
        match round % 10 {
            5..8 => assert!(model.keys().all(|key| table.get(key).unwrap().is_some()), "round {round}"),
            _ => table.end_restore(),
        }
        sizes.push(table.memory_bytes());
    }
    assert!(
        sizes[30..].iter().max() <= sizes[..30].iter().max().map(|most| most * 5 / 4).as_ref(),
        "{sizes:?}"
    );
}

#[test]
fn a_large_table_spills_in_bulk_and_comes_back() {
    let mut bench = Bench::new();
    bench.restart(1, 0, layout("v BINARY")).unwrap();
    let key = |i: i64| i.to_be_bytes();
    for round in 0..2 {
        (0..5000).for_each(|i| bench.table(&[0]).put(&key(i), &[round], i).unwrap());
        bench.commit(false);
        assert_eq!(bench.table(&[0]).spilled_rows(), 5000);
    }
    assert_eq!(bench.collect(Some(99)).len(), 100);
    assert_eq!(bench.table(&[0]).get(&key(4999)).unwrap().unwrap().value, [1]);
}

#[test]
fn values_follow_added_removed_and_widened_columns() {
    let mut bench = Bench::new();
    bench.restart(2, u64::MAX, layout("gone BOOLEAN, n TINYINT")).unwrap();
    let mut key = Vec::new();
    codec::write_i64(7, &mut key);
    bench.table(&key).put(&key, &[2, 1, 5], NEVER).unwrap();
    bench.commit(false);
    assert!(bench.manifest.tables[0].conflict(&layout("n STRING")).unwrap().unwrap().contains("n TINYINT"));
    for _ in 0..2 {
        bench.restart(1, u64::MAX, layout("n SMALLINT, added STRING")).unwrap();
        assert_eq!(bench.table(&key).get(&key).unwrap().unwrap().value, [1, 5, 0, 0]);
        bench.commit(false);
    }
}

#[test]
fn every_cut_and_every_flipped_byte_of_a_file_is_an_error_that_names_it() {
    let mut bench = Bench::new();
    bench.restart(1, u64::MAX, layout("v BINARY")).unwrap();
    [b"a", b"b"].iter().for_each(|key| bench.table(*key).put(*key, b"value", 3).unwrap());
    bench.commit(false);
    let name = bench.manifest.file_names().next().unwrap().to_owned();
    let path = bench.folder.path().join(&name);
    let whole = std::fs::read(&path).unwrap();
    for i in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[i] ^= 0x10;
        for broken in [flipped, whole[..i].to_vec()] {
            std::fs::write(&path, broken).unwrap();
            assert!(bench.restart(1, u64::MAX, layout("v BINARY")).unwrap_err().message.contains(&name));
        }
    }
}

#[test]
fn a_key_differs_from_one_with_any_other_byte_or_length() {
    for length in 0..40 {
        let bytes = vec![7; length];
        let key = Key::from(&bytes);
        assert!(key.is(&bytes.clone()) && !key.is(&vec![7; length + 1]));
        for position in 0..length {
            let mut other = bytes.clone();
            other[position] = 8;
            assert!(!key.is(&other), "byte {position} of {length}");
        }
    }
}

#[test]
fn an_index_with_a_steady_number_of_keys_keeps_its_size() {
    const KEYS: u32 = 1200;
    let hash = |slot: u32| Key::from(&slot.to_le_bytes()).hash;
    let mut index = index::Index::default();
    (0..KEYS).for_each(|slot| index.insert(hash(slot), slot));
    let size = index.allocated_bytes();
    for slot in KEYS..100 * KEYS {
        index.remove(hash(slot - KEYS), slot - KEYS);
        index.insert(hash(slot), slot);
    }
    assert_eq!((index.len(), index.allocated_bytes()), (KEYS as usize, size));
    assert!((99 * KEYS..100 * KEYS).all(|slot| index.find(hash(slot), |found| found == slot).is_some()));
}
