//! The features that a scenario can use, and which of them can be combined.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    PerEvent,
    Ttl,
    CountPer,
    Nulls,
    VirtualEvidence,
    Weight,
    Noise,
    Shared,
    TwoParents,
    TwoLabels,
    EqualTimestamps,
    HalfLife,
    Pooled,
    Zeros,
    Sequence,
    LabelIntervals,
    LabelOperation,
    Retraction,
    RangeRetraction,
    /// An expression without memory.
    Derive,
    /// The two fields of an expression can arrive in separate events.
    SplitFields,
    /// An expression with memory that is evaluated when an event has one of its fields.
    Memory,
    /// `since`, which is evaluated on every event.
    Since,
    PreviousLabel,
    Normal,
    NormalWithoutPrior,
    FollowsField,
    FollowsPrevious,
    /// Extreme values of the normal node, each of which is retracted.
    Outliers,
    /// No row learns. Hidden state and belief alerts are order-independent only with fixed tables.
    FixedTables,
    Dwell,
    BeliefAlert,
    HoldAlert,
    SilentAlert,
    StuckAlert,
    /// So many unused nodes that a node set does not fit in one machine word.
    ManyNodes,
}

use Feature::*;

/// The features that vary at random in the test of any other feature.
pub const BASIC_FEATURES: &[Feature] = &[
    PerEvent,
    Ttl,
    CountPer,
    Nulls,
    VirtualEvidence,
    Weight,
    Noise,
    Shared,
    TwoParents,
    TwoLabels,
    EqualTimestamps,
];

/// The other features that affect counts, without corrections and without decay.
pub const LEARNING_FEATURES: &[Feature] = &[
    Pooled,
    Zeros,
    Sequence,
    LabelIntervals,
    Derive,
    SplitFields,
    Memory,
    Since,
    PreviousLabel,
    Normal,
    NormalWithoutPrior,
    FollowsField,
    FollowsPrevious,
    ManyNodes,
];

pub const CORRECTION_FEATURES: &[Feature] =
    &[Retraction, RangeRetraction, LabelOperation, Outliers];

/// The features whose results change as time passes without events.
pub const TIMED_FEATURES: &[Feature] =
    &[HalfLife, Dwell, BeliefAlert, HoldAlert, SilentAlert, StuckAlert];

impl Feature {
    /// Returns the features that `self` requires.
    fn get_dependencies(self) -> &'static [Feature] {
        match self {
            Dwell => &[PerEvent, FixedTables],
            BeliefAlert | HoldAlert => &[FixedTables],
            SplitFields => &[Derive],
            NormalWithoutPrior | FollowsField | FollowsPrevious | Outliers => &[Normal],
            RangeRetraction => &[Retraction],
            _ => &[],
        }
    }

    /// Returns the features that are never combined with `self`. Each pair is listed once.
    fn get_exclusions(self) -> &'static [Feature] {
        match self {
            // These have an effect only on rows that learn.
            FixedTables => &[
                CountPer,
                Shared,
                Pooled,
                HalfLife,
                NormalWithoutPrior,
                FollowsField,
                FollowsPrevious,
            ],
            // A model has one derived node, and its normal node has one regressor.
            Derive => &[Memory, Since, PreviousLabel],
            Memory => &[Since, PreviousLabel],
            Since => &[PreviousLabel],
            FollowsField => &[FollowsPrevious],
            // Fields do not persist between events under `per_event`.
            SplitFields => &[PerEvent],
            // A pool holds each key's counts as of their last update, without later decay.
            Pooled => &[HalfLife],
            // An interval is specified for learning, and not for hidden state, conflicts or memory.
            LabelIntervals => &[Dwell, Zeros, Since, PreviousLabel],
            // With these, the result also depends on whether the operation edits an existing event
            // or adds one, which is unspecified.
            LabelOperation => {
                &[Dwell, Zeros, Since, PreviousLabel, Weight, TwoLabels, EqualTimestamps, Outliers]
            }
            _ => &[],
        }
    }
}

/// A set of compatible features that includes their dependencies.
#[derive(Clone, Debug, Default)]
pub struct FeatureSet(BTreeSet<Feature>);

impl FeatureSet {
    /// Adds `required`, and then each of `optional` that is compatible with the features before it.
    pub fn new(required: &[Feature], optional: &[Feature]) -> Self {
        let mut features = Self::default();
        for &feature in required {
            assert!(features.try_insert(feature), "{feature:?} is incompatible with {features:?}");
        }
        for &feature in optional {
            features.try_insert(feature);
        }
        features
    }

    pub fn contains(&self, feature: Feature) -> bool {
        self.0.contains(&feature)
    }

    /// Inserts `feature` with its dependencies if all are compatible, and returns whether it did.
    fn try_insert(&mut self, feature: Feature) -> bool {
        let mut extended = self.0.clone();
        extended.insert(feature);
        extended.extend(feature.get_dependencies());
        let mut exclusions = extended.iter().flat_map(|member| member.get_exclusions());
        if exclusions.any(|excluded| extended.contains(excluded)) {
            return false;
        }
        self.0 = extended;
        true
    }
}
