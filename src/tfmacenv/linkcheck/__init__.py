"""Whether a plugin will load: Mach-O reading and dyld's rules, on any OS."""
