exports_files(["run_lines.sh"])
