# The man page and the completions are printed from the commands' own tables, while installing.
noinst_PROGRAMS += cli/manual/describe
cli_manual_describe_SOURCES = $(cli_learn_sources) \
	cli/manual/describe.c cli/manual/manual.h \
	cli/manual/bash.c \
	cli/manual/fish.c \
	cli/manual/man.c \
	cli/manual/values.c \
	cli/manual/zsh.c
cli_manual_describe_LDADD = $(unspool_learn_LDADD)

man_page = $(mandir)/man1/unspool.1
bash_completion = $(datadir)/bash-completion/completions/unspool
zsh_completion = $(datadir)/zsh/site-functions/_unspool
fish_completion = $(datadir)/fish/vendor_completions.d/unspool.fish

install-data-local: cli/manual/describe$(EXEEXT)
	@if test "$(build_triplet)" != "$(host_triplet)"; then \
		echo "A cross build installs no man page or completions."; exit 0; \
	fi; \
	put() { \
		echo " cli/manual/describe $$1 > '$$2'" && $(MKDIR_P) "$${2%/*}" && rm -f "$$2" && \
		cli/manual/describe$(EXEEXT) $$1 >"$$2" && chmod 644 "$$2"; \
	}; \
	put man "$(DESTDIR)$(man_page)" && put bash "$(DESTDIR)$(bash_completion)" && \
	put zsh "$(DESTDIR)$(zsh_completion)" && put fish "$(DESTDIR)$(fish_completion)"

uninstall-local:
	rm -f "$(DESTDIR)$(man_page)" "$(DESTDIR)$(bash_completion)" \
		"$(DESTDIR)$(zsh_completion)" "$(DESTDIR)$(fish_completion)"
