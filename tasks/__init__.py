"""The built-in benchmarks. They use the plugin interface alone, and load as a user's tasks do."""
