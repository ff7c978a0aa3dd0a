//! Creates, builds, tests and inspects function projects.
