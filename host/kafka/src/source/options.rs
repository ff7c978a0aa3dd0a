//! Which partitions a source reads, from where to where, and how much at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use regex::Regex;
use wasmill_model::{Error, Options, Result, refuse};

use super::offsets::{self, Offsets, Partition};
use crate::check_topic;

pub(super) const LATEST: i64 = -1;
pub(super) const EARLIEST: i64 = -2;

pub(super) const NAMES: &[&str] = &[
    "subscribe",
    "subscribePattern",
    "assign",
    "startingOffsets",
    "startingTimestamp",
    "startingOffsetsByTimestamp",
    "startingOffsetsByTimestampStrategy",
    "endingOffsets",
    "endingTimestamp",
    "endingOffsetsByTimestamp",
    "maxOffsetsPerTrigger",
    "minOffsetsPerTrigger",
    "maxTriggerDelay",
    "failOnDataLoss",
    "includeHeaders",
    "groupIdPrefix",
    "kafkaConsumer.pollTimeoutMs",
    "valueFormat",
    "watermarkPerPartition",
    crate::settings::PREFIX,
    // These tune Spark's tasks and retries, and have nothing to act on here.
    "minPartitions",
    "maxRecordsPerPartition",
    "fetchOffset.numRetries",
    "fetchOffset.retryIntervalMs",
];

#[derive(Clone)]
pub(super) enum Subscription {
    Topics(BTreeSet<String>),
    Pattern { given: String, whole: Regex },
    Assigned(BTreeMap<String, BTreeSet<i32>>),
}

impl Subscription {
    fn parse(options: &Options) -> Result<Self> {
        let subscription = match ["subscribe", "subscribePattern", "assign"].map(|name| options.get(name)) {
            [Some(list), None, None] => {
                let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
                Self::Topics(names.map(str::to_owned).collect())
            }
            [None, Some(given), None] => {
                let whole = Regex::new(given).and_then(|_| Regex::new(&format!("^(?:{})$", given.trim())));
                let whole =
                    whole.map_err(|error| Error::invalid(error).context("option `subscribePattern`"))?;
                Self::Pattern { given: given.into(), whole }
            }
            [None, None, Some(_)] => {
                let parse = |text: &str| serde_json::from_str(text).ok();
                Self::Assigned(
                    options
                        .parsed("assign", r#"JSON such as {"orders": [0, 1]}"#, parse)?
                        .unwrap_or_default(),
                )
            }
            _ => refuse!("give exactly one of the options `subscribe`, `subscribePattern` and `assign`"),
        };
        match subscription.topics() {
            Some(topics) if topics.is_empty() => refuse!("the source names no topic; add one"),
            topics => topics.into_iter().flatten().try_for_each(|topic| check_topic(topic).map(drop))?,
        }
        Ok(subscription)
    }

    /// `None` if only the cluster can tell.
    pub fn topics(&self) -> Option<Vec<&str>> {
        match self {
            Self::Topics(topics) => Some(topics.iter().map(String::as_str).collect()),
            Self::Pattern { .. } => None,
            Self::Assigned(topics) => Some(topics.keys().map(String::as_str).collect()),
        }
    }

    pub fn includes(&self, Partition { topic, number }: &Partition) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(&**topic),
            Self::Pattern { whole, .. } => {
                let is_internal =
                    ["__consumer_offsets", "__transaction_state", "__share_group_state"].contains(&&**topic);
                !is_internal && whole.is_match(topic)
            }
            Self::Assigned(topics) => topics.get(&**topic).is_some_and(|numbers| numbers.contains(number)),
        }
    }

    /// Something that is named and not among `found`.
    pub fn missing(&self, found: &Offsets) -> Option<String> {
        let named: Vec<(&String, i32)> = match self {
            Self::Topics(topics) => topics.iter().map(|topic| (topic, 0)).collect(),
            Self::Pattern { .. } => Vec::new(),
            Self::Assigned(topics) => topics
                .iter()
                .flat_map(|(topic, numbers)| numbers.iter().map(move |number| (topic, *number)))
                .collect(),
        };
        let mut named =
            named.into_iter().map(|(topic, number)| Partition { topic: topic.as_str().into(), number });
        named.find(|partition| !found.contains_key(partition)).map(|partition| match self {
            Self::Assigned(_) => partition.to_string(),
            _ => format!("topic {}", partition.topic),
        })
    }

    /// As Spark's progress has it.
    pub fn describe(&self) -> String {
        let inner = match self {
            Self::Topics(_) => format!("Subscribe[{}]", self.topics().unwrap_or_default().join(", ")),
            Self::Pattern { given, .. } => format!("SubscribePattern[{given}]"),
            Self::Assigned(topics) => {
                let each = topics
                    .iter()
                    .flat_map(|(topic, numbers)| numbers.iter().map(move |n| format!("{topic}-{n}")));
                format!("Assign[{}]", each.collect::<Vec<_>>().join(", "))
            }
        };
        format!("KafkaV2[{inner}]")
    }
}

/// Where reading starts or ends. The values may also be [`EARLIEST`] or [`LATEST`].
#[derive(Clone)]
pub(super) struct Bound {
    pub option: String,
    /// Milliseconds since 1970, and not offsets.
    pub is_time: bool,
    pub values: Values,
}

#[derive(Clone)]
pub(super) enum Values {
    Same(i64),
    Each(Offsets),
}

impl Bound {
    pub fn everywhere(value: i64) -> Self {
        Self { option: "startingOffsets".into(), is_time: false, values: Values::Same(value) }
    }

    /// `side` is `starting` or `ending`. As in Spark, a timestamp wins over offsets.
    fn parse(options: &Options, side: &str) -> Result<Option<Self>> {
        let each = |text: &str, least: i64| {
            let offsets = offsets::from_json(&text.parse().ok()?)?;
            offsets.values().all(|value| *value >= least).then_some(Values::Each(offsets))
        };
        let time = |text: &str| text.parse().ok().filter(|time| *time >= 0).map(Values::Same);
        let offset = |text: &str| match text.to_lowercase().as_str() {
            "latest" => Some(Values::Same(LATEST)),
            "earliest" if side == "starting" => Some(Values::Same(EARLIEST)),
            _ => each(text, if side == "starting" { EARLIEST } else { LATEST }),
        };
        let words = if side == "starting" { "earliest, latest" } else { "latest" };
        let read = |name: &str, expected: &str, parse: &dyn Fn(&str) -> Option<Values>| {
            let option = format!("{side}{name}");
            let values = options.parsed(&option, expected, parse)?;
            Ok::<_, Error>(values.map(|values| Self { option, is_time: name != "Offsets", values }))
        };
        let bounds = [
            read("Timestamp", "milliseconds since 1970", &time)?,
            read("OffsetsByTimestamp", r#"JSON such as {"orders": {"0": 1700000000000}}"#, &|text| {
                each(text, 0)
            })?,
            read(
                "Offsets",
                &format!(r#"{words} or JSON such as {{"orders": {{"0": 23, "1": -1}}}}"#),
                &offset,
            )?,
        ];
        Ok(bounds.into_iter().flatten().next())
    }
}

#[derive(Clone)]
pub(super) struct Reading {
    pub subscription: Subscription,
    pub starting: Bound,
    /// What to do in a partition that has nothing at or after a starting timestamp.
    pub latest_if_no_match: bool,
    /// A start at `latest` is moved back by about this many offsets in all.
    pub recent: u64,
    pub ending: Option<Bound>,
    pub most: Option<u64>,
    /// With the time after which fewer will do.
    pub least: Option<(u64, Duration)>,
    pub fail_on_data_loss: bool,
    pub group_prefix: String,
}

impl Reading {
    pub fn parse(options: &Options, default_start: i64) -> Result<Self> {
        let (most, least) =
            (options.positive("maxOffsetsPerTrigger")?, options.positive("minOffsetsPerTrigger")?);
        if most.zip(least).is_some_and(|(most, least)| least > most) {
            refuse!("`minOffsetsPerTrigger` is above `maxOffsetsPerTrigger`; lower it");
        }
        let delay = options.duration("maxTriggerDelay")?.unwrap_or(Duration::from_secs(15 * 60));
        let strategy =
            options.choice("startingOffsetsByTimestampStrategy", &[("error", false), ("latest", true)])?;
        Ok(Self {
            subscription: Subscription::parse(options)?,
            starting: Bound::parse(options, "starting")?.unwrap_or(Bound::everywhere(default_start)),
            latest_if_no_match: strategy.unwrap_or(false),
            recent: 0,
            ending: Bound::parse(options, "ending")?,
            most,
            least: least.map(|least| (least, delay)),
            fail_on_data_loss: options.flag("failOnDataLoss", true)?,
            group_prefix: options.get("groupIdPrefix").unwrap_or("wasmill-source").into(),
        })
    }
}
