//! Persisted code caches, seen from outside the programs that write and map them.
