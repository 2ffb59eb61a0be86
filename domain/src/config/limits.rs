//! How large a configuration may be.

/// Bytes in one file.
pub const FILE_SIZE: u64 = 4_000_000;
/// Bytes in all files.
pub const TOTAL_SIZE: usize = 16_000_000;
pub const FILES: usize = 5_000;
pub const INCLUDE_DEPTH: usize = 32;
/// Lists and maps inside each other.
pub const DEPTH: usize = 64;
/// Values in all files, with aliases expanded.
pub const VALUES: usize = 300_000;
/// Values in all builders and templates, with what they inherit.
pub const INHERITED_VALUES: usize = 2_000_000;
/// Templates that one builder extends, directly or not.
pub const TEMPLATES: usize = 64;
/// Mistakes in one report.
pub const MISTAKES: usize = 30;
pub const WARNINGS: usize = 300;
/// Checkouts of one builder.
pub const CHECKOUTS: usize = 100;
/// Stages of one builder.
pub const STAGES: usize = 100;
/// Diagnosis rules of one builder, those of the top level included.
pub const RULES: usize = 100;
/// Different diagnosis rules in all.
pub const ALL_RULES: usize = 1_000;
/// Combinations of one matrix, before `exclude`.
pub const COMBINATIONS: usize = 1_000;
/// Builders in all, with every matrix expanded.
pub const BUILDERS: usize = 10_000;
