{ global: cu*; nccl*; local: *; };
