//! Buildwright's schema, for SQLite and PostgreSQL.
