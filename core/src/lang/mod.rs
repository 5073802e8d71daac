//! Text to pipelines and schedules, and back.
