# From recordings and TextGrids to a table of vowels and its charts. README.md lists the variables.
include ../common.mk
$(call require,AUDIO OUT)

TEXTGRIDS ?= $(AUDIO)
ONLY ?= vowels
AT ?= 20,50,80
LOBANOV ?= $(if $(or $(UTT2SPK),$(shell find -L '$(AUDIO)' -mindepth 1 -type d ! -name '.*' | head -1)),yes,no)
CORRECTIONS ?=

MEASURE = --segments '$(TEXTGRIDS)' --only '$(ONLY)' --at '$(AT)' --columns 'F[1-3],f0' \
	$(if $(TIER),--tier '$(TIER)') $(if $(UTT2SPK),--utt2spk '$(UTT2SPK)') $(if $(filter yes,$(LOBANOV)),--lobanov) \
	$(foreach archive,$(CORRECTIONS),--corrections $(archive))

# As `changed`, but ignoring TextGrids, on which the tracks do not depend.
audio_changed = $(if $(wildcard $(1)),$(if $(shell find -L '$(AUDIO)' -newer '$(1)' ! -iname '*.TextGrid' | head -1),FORCE))

.PHONY: all table chart review praat
all: table chart
table: $(OUT)/vowels.csv
chart: $(OUT)/vowels.pdf $(OUT)/vowels.png
review: $(OUT)/review.pdf
praat: $(OUT)/Formant $(OUT)/FormantGrid $(OUT)/PitchTier

$(OUT)/formants.h5: $(OUT)/audio.options $(call audio_changed,$(OUT)/formants.h5)
	speechtools track-formants '$(AUDIO)' -o $@

$(OUT)/f0.h5: $(OUT)/audio.options $(call audio_changed,$(OUT)/f0.h5)
	speechtools get-f0 '$(AUDIO)' -o $@

$(OUT)/vowels.csv: $(OUT)/formants.h5 $(OUT)/f0.h5 $(OUT)/measure.options $(UTT2SPK) $(CORRECTIONS) \
		$(call changed,$(TEXTGRIDS),$(OUT)/vowels.csv)
	speechtools measure $(OUT)/formants.h5 $(OUT)/f0.h5 $(MEASURE) -o $@

$(OUT)/vowels.pdf $(OUT)/vowels.png: $(OUT)/vowels.csv
	speechtools plot --vowels $< -o $@

$(OUT)/review.pdf: $(OUT)/vowels.csv
	speechtools plot $(OUT)/formants.h5 $(CORRECTIONS) --tokens $< --audio '$(AUDIO)' -o $@

$(OUT)/FormantGrid: $(OUT)/formants.h5
	speechtools export $< --format formantgrid -o $@

$(OUT)/Formant: $(OUT)/formants.h5
	speechtools export $< --format formant -o $@

$(OUT)/PitchTier: $(OUT)/f0.h5
	speechtools export $< --format pitchtier -o $@

# Each .options file is rewritten only when its variables change, which makes its dependent targets stale.
$(OUT)/audio.options: OPTIONS = '$(AUDIO)'
$(OUT)/measure.options: OPTIONS = $(MEASURE)
$(OUT)/%.options: FORCE
	@mkdir -p $(OUT) && { printf '%s\n' $(OPTIONS) | cmp -s - $@ || printf '%s\n' $(OPTIONS) > $@; }
