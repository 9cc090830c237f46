"""Predicts whether a plugin will load, from Mach-O files and dyld's rules, on any OS."""
