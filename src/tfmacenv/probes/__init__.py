"""Run by the environment's own Python: 3.8 syntax, and nothing imported from tfmacenv."""
