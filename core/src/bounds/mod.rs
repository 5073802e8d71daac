//! Interval analysis and regions.
