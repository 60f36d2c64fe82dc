"""A simulated Mac, built inside a test host. It shows that the roles are wired together, and confines nothing.

Real, as Linux builds: LiteLLM with its engine, PostgreSQL, Squid, Python, Node, srt, the agents and their installers.
Stand-ins: macOS's commands and libraries, Homebrew and Ollama. They follow public descriptions, and have not been
compared with a Mac.
"""
