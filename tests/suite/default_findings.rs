//! Right by default: findings.
