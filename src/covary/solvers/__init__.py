"""One exact algorithm a module. Solvers know structures, never a kernel."""
