{ global: cu*; local: *; };
