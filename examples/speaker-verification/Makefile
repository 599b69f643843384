# Speaker verification with a universal background model or embeddings. See README.md; paper.mk has the experiments.
include ../common.mk
GOALS := $(or $(MAKECMDGOALS),all)
$(call require,OUT $(if $(filter-out embeddings %/embeddings.scores,$(GOALS)),BACKGROUND))
$(call require,$(if $(filter-out bundled,$(GOALS)),ENROLL TEST TRIALS))

COMPONENTS := 1024
RIVALS :=
MAX_COHORT := 400
MFCC := --preset speaker $(RATE:%=--rate %)
UTT2SPK := $(wildcard $(ENROLL)/utt2spk)
READ :=
W := $(OUT)/work

.PHONY: all mfcc formants best embeddings bundled
all: $(OUT)/summary.tsv figures
mfcc formants best embeddings: %: $(OUT)/%.scores
bundled: $(OUT)/ubm-8k.h5

# Features, in W/PART/NAME.h5. The file W/PART/audio names the part's audio, and is as new as it.
define part
$(W)/$(1)/audio: $(2) $(call changed,$(2),$(W)/$(1)/audio)
	mkdir -p $$(@D) && echo '$(2)' > $$@
endef
$(if $(BACKGROUND),$(eval $(call part,background,$(BACKGROUND))))
$(eval $(call part,enroll,$(ENROLL)))
$(eval $(call part,test,$(TEST)))
AUDIO = "$$(cat $<)" $(READ)

speech = speechtools add-deltas $(1) | speechtools select --speech --drop '*logE*'
$(W)/%/cepstra.h5: $(W)/%/audio
	speechtools extract-mfcc $(AUDIO) $(MFCC) -o $@
$(W)/%/mfcc.h5: $(W)/%/cepstra.h5
	$(call speech,$<) | speechtools normalize -o $@
$(W)/%/linear.h5: $(W)/%/audio
	speechtools extract-mfcc $(AUDIO) $(MFCC) --scale linear --window 0.025 --bands 28 --coefficients 24 | \
	  $(speech) | speechtools normalize --variance -o $@
$(W)/%/f0.h5: $(W)/%/audio
	speechtools get-f0 $(AUDIO) -o $@
$(W)/%/equalized.h5: $(W)/%/audio $(W)/background/audio
	rm -rf $@.audio && speechtools equalize $(AUDIO) --like $(BACKGROUND) --strength 0.5 -o $@.audio
	speechtools track-formants $@.audio --preset esps -o $@
	rm -r $@.audio
$(W)/%/formants.h5: $(W)/%/f0.h5 $(W)/%/equalized.h5
	speechtools paste $^ | speechtools select --where 'f0>0' --columns 'f0,F[1-4],B[1-4]' | \
	  speechtools rescale --log 'f0,B?' --radians 'F?' -o $@
$(W)/%/embeddings.h5: $(W)/%/audio $(wildcard $(MODEL))
	speechtools extract-embeddings $(AUDIO) $(MODEL:%=--model %) -o $@

# A system is a UBM, speakers and scores. The UBM of NAME-pooled learns from the enrollment speech too,
# which replaces any background utterance with the same key.
enroll = speechtools enroll $< --ubm $(word 2,$^) $(UTT2SPK:%=--utt2spk %)
keys = speechtools info --keys $(1) | LC_ALL=C sort
$(W)/%.ubm: $(W)/background/%.h5
	speechtools train-gmm $< --components $(COMPONENTS) -o $@
$(W)/%-pooled.ubm: $(W)/background/%.h5 $(W)/enroll/%.h5
	LC_ALL=C comm -23 <($(call keys,$<)) <($(call keys,$(word 2,$^))) > $@.keys
	speechtools select $< --keys $@.keys | \
	  speechtools train-gmm - $(word 2,$^) --components $$((($(COMPONENTS) + 1) / 2)) -o $@
$(W)/%.speakers: $(W)/enroll/%.h5 $(W)/%.ubm
	$(enroll) -o $@
$(W)/%-pooled.speakers: $(W)/enroll/%.h5 $(W)/%-pooled.ubm
	$(enroll) --relevance 8 -o $@
verify = speechtools verify $< --speakers $(word 2,$^) --trials $(TRIALS) -o $@
$(OUT)/%.scores: $(W)/test/%.h5 $(W)/%.speakers $(TRIALS)
	$(verify)
$(W)/%-pooled.scores: $(W)/test/%.h5 $(W)/%-pooled.speakers $(TRIALS)
	$(verify) $(RIVALS)

# The nine features are correlated, and speakers also differ in their variances: full covariances, all adapted.
# T-norm against the most similar background utterances removes what a test's channel and content add to its scores.
ADAPT_ALL := --adapt all --relevance 8
$(W)/formants.ubm: $(W)/background/formants.h5
	speechtools train-gmm $< --covariance full --components $$((($(COMPONENTS) + 7) / 8)) -o $@
$(W)/formants.speakers: $(W)/enroll/formants.h5 $(W)/formants.ubm
	$(enroll) $(ADAPT_ALL) -o $@
$(W)/formants.cohort: $(W)/background/formants.h5 $(W)/formants.ubm $(W)/test/formants.h5
	$(call keys,$<) | awk '{k[NR] = $$0} END {for (i = 1; i <= NR; i += int(NR / $(MAX_COHORT)) + 1) print k[i]}' | \
	  speechtools select $< --keys - | \
	  speechtools enroll --ubm $(word 2,$^) --per-utterance --skip-empty $(ADAPT_ALL) | \
	  speechtools verify $(word 3,$^) --speakers - -o $@
$(OUT)/formants.scores: $(W)/test/formants.h5 $(W)/formants.speakers $(W)/formants.cohort $(TRIALS)
	speechtools verify $< --speakers $(word 2,$^) --trials $(TRIALS) $(RIVALS) | \
	  speechtools norm-scores --t-cohort $(word 3,$^) --top 40 -o $@

$(W)/embeddings.speakers: $(W)/enroll/embeddings.h5 $(BACKEND)
	speechtools enroll $< $(BACKEND:%=--backend %) $(UTT2SPK:%=--utt2spk %) -o $@

$(OUT)/best.scores: $(W)/mfcc-pooled.scores $(W)/linear-pooled.scores
	paste $^ | LC_ALL=C awk -F '\t' -v OFS='\t' \
	  '{print $$1, $$2, $$3 == "NA" || $$6 == "NA" ? "NA" : sprintf("%.8g", ($$3 + $$6) / 2)}' > $@

$(OUT)/ubm-8k.h5: $(W)/background/audio
	speechtools extract-mfcc $(AUDIO) --preset speaker --rate 8000 | $(speech) | speechtools normalize | \
	  speechtools train-gmm --components 512 -o $@

include paper.mk
