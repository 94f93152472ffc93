//! Runnel as a PJRT plugin.
