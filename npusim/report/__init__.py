"""Results for people: tables, plots, traces and pages."""
