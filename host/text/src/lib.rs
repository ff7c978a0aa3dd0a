//! Values as text: dates, numbers, JSON and CSV.
