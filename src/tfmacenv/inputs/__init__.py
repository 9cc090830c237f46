"""What people bring: requirements, requirements files, environment.yml, tfmacenv.toml."""
