//! Durable files and the folders that a query may reach.
