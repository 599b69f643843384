# Speaker verification in shards. `make -j` runs it on one machine, and submit.sh runs the same commands on Slurm.
# submit.sh reads them from `make --dry-run`, so each step is one line that ends with `-o $@`.
EXPLICIT_TARGETS := yes
MAKEFLAGS += --no-builtin-rules
include ../common.mk
$(call require,BACKGROUND ENROLL TEST TRIALS OUT)

SHARDS ?= 8
COMPONENTS ?= 1024
PASSES ?= 10
MFCC ?= --preset speaker
VERIFY ?=

shard_indices := $(shell seq $(SHARDS))
# $(call shard_targets,NAME,SUFFIX) lists the shards for make. shard_arguments leaves that to bash's brace expansion,
# since Linux limits a command passed to `bash -c` to 128 KiB.
shard_targets = $(shard_indices:%=$(OUT)/$(1)-%.$(2))
shard_arguments = $(OUT)/$(1)-{1..$(SHARDS)}.$(2)

.PHONY: all stamps settings
all: $(OUT)/det.json

# $(call feature_rules,NAME,AUDIO). The stamp is as new as the audio, so each corpus is searched once for changes.
define feature_rules
stamps: $(OUT)/$(1).stamp
$(OUT)/$(1).stamp: $(call changed,$(2),$(OUT)/$(1).stamp)
	@mkdir -p $(OUT) && touch $$@
$(call shard_targets,$(1),h5): $(OUT)/$(1)-%.h5: $(OUT)/$(1).stamp
	speechtools extract-mfcc $(MFCC) '$(2)' --shard $$*/$(SHARDS) | $(POSTPROCESS) -o $$@
endef
POSTPROCESS := speechtools add-deltas | speechtools select --speech --drop '*logE*' | speechtools normalize
$(eval $(call feature_rules,background,$(BACKGROUND)))
$(eval $(call feature_rules,enroll,$(ENROLL)))
$(eval $(call feature_rules,test,$(TEST)))

# $(call merge_rule,NAME). Without it, each task of the next step would open every shard.
define merge_rule
$(OUT)/$(1).h5: $(call shard_targets,$(1),h5)
	speechtools merge $(call shard_arguments,$(1),h5) -o $$@
endef
$(foreach name,enroll test speakers,$(eval $(call merge_rule,$(name))))

$(OUT)/ubm0.h5: $(call shard_targets,background,h5)
	speechtools start-gmm $(call shard_arguments,background,h5) --components $(COMPONENTS) -o $@

# $(call em_pass_rules,N,N-1). Each task reads only its own shard of the features.
define em_pass_rules
$(call shard_targets,statistics$(1),h5): $(OUT)/statistics$(1)-%.h5: $(OUT)/background-%.h5 $(OUT)/ubm$(2).h5
	speechtools accumulate-gmm $$< --model $(OUT)/ubm$(2).h5 -o $$@
$(OUT)/ubm$(1).h5: $(call shard_targets,statistics$(1),h5)
	speechtools update-gmm $(call shard_arguments,statistics$(1),h5) --model $(OUT)/ubm$(2).h5 -o $$@
endef
$(foreach n,$(shell seq $(PASSES)),$(eval $(call em_pass_rules,$(n),$(shell expr $(n) - 1))))

$(call shard_targets,speakers,h5): $(OUT)/speakers-%.h5: $(OUT)/enroll.h5 $(OUT)/ubm$(PASSES).h5 $(UTT2SPK)
	speechtools enroll $< --ubm $(OUT)/ubm$(PASSES).h5 $(UTT2SPK:%=--utt2spk %) --shard $*/$(SHARDS) -o $@

$(call shard_targets,scores,tsv): $(OUT)/scores-%.tsv: $(OUT)/test.h5 $(OUT)/speakers.h5 $(TRIALS)
	speechtools verify $< $(VERIFY) --speakers $(OUT)/speakers.h5 --trials $(TRIALS) --shard $*/$(SHARDS) -o $@

$(OUT)/det.json: $(call shard_targets,scores,tsv)
	cat $(call shard_arguments,scores,tsv) | speechtools det --trials $(TRIALS) --plot $(OUT)/det.png --json -o $@

settings:
	@echo $(PASSES) $(OUT) $(MAX_JOBS)
