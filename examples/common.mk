# Shared by all recipes. A failure anywhere in a pipeline fails its step, and leaves no target behind.
SHELL := /bin/bash -o pipefail
.DELETE_ON_ERROR:
.SUFFIXES:

# Keep the files that chains of pattern rules build. This marks every file as intermediate, and make visits an
# intermediate file once per path to it. A recipe whose steps fan out and in repeatedly has exponentially many paths,
# so it must name all of its targets and set EXPLICIT_TARGETS.
ifndef EXPLICIT_TARGETS
.SECONDARY:
endif

# $(call require,A B) stops with a message unless the variables A and B are set.
require = $(foreach name,$(1),$(if $($(name)),,$(error Set $(name); README.md describes it)))

# $(call changed,DIRECTORY,TARGET) is a prerequisite that makes TARGET stale if anything in DIRECTORY is newer than it.
# Listing the files themselves would fail on names with spaces.
changed = $(if $(and $(wildcard $(2)),$(shell find -L '$(1)' -newer '$(2)' 2>/dev/null | head -1)),FORCE)
.PHONY: FORCE
