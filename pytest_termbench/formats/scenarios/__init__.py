"""YAML scenarios and their packs."""
