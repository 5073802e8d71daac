//! The space of schedules that the search explores.
