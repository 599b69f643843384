# The tables and figures of `all`.

# $(call errors,PREDICTIONS,REFERENCE) prints each formant's figures, and then their means, without a header row.
errors = speechtools formant-error $(1) --reference $(W)/test/$(2).h5 | sed 1d

$(OUT)/summary.tsv: $(OUT)/paper.h5 $(OUT)/best.h5 $(GROUPS:%=$(W)/test/%.h5)
	set -e; { printf 'system\tscored_on\tformant\tmean_error\tgross_errors\tframes\tmissing\n'; \
	  for system in paper best; do for on in $(foreach g,$(GROUPS),$(g):$(g)_voiced) formants:everyone_all_frames; do \
	    $(call errors,$(OUT)/$$system.h5,$${on%:*}) | awk -v OFS='\t' '{print a, b, $$0}' a=$$system b=$${on#*:}; \
	  done; done; } > $@

# The paper's Tables 1 and 2. Each group's models are trained and scored on that group alone.
$(OUT)/clusters.tsv: $(W)/test/mfcc.h5 $(foreach g,$(GROUPS),$(W)/test/$(g).h5 $(CLUSTERS:%=$(W)/$(g)-%.gmm))
	set -e; { printf 'speakers\tmethod\tclusters\tformant\tmean_error\tgross_errors\tframes\tmissing\n'; \
	  for group in $(GROUPS); do for method in weighted closest; do for k in $(CLUSTERS); do \
	    speechtools predict-formants $< --model $(W)/$$group-$$k.gmm --method $$method | $(call errors,-,$$group) | \
	      awk -v OFS='\t' '{print a, b, c, $$0}' a=$$group b=$$method c=$$k; \
	  done; done; done; } > $@

# The paper's Figures 2 and 3
$(OUT)/mean_error.tsv $(OUT)/gross_errors.tsv: $(OUT)/%.tsv: $(NOISY:%=$(OUT)/%.json)
	set -e; { printf 'SNR (dB)\tpaper\tmatched\tbest\n'; for snr in $(SNRS); do \
	    awk -v line=$$snr -F '[:,] *' '/^  "$*"/ {line = line sprintf("\t%.2f", $$2)} END {print line}' \
	      $(OUT)/{paper,matched,best}-$$snr.json; \
	  done; } > $@
mean_error.label := Mean error (%)
gross_errors.label := Errors over 20% (% of frames)
$(OUT)/mean_error.png $(OUT)/gross_errors.png: $(OUT)/%.png: $(OUT)/%.tsv
	speechtools plot --curves $< --ylabel '$($*.label)' -o $@

# The paper's Figures 1, 4 and 5
KEY = $$(speechtools info --keys $(W)/test/mfcc.h5 | sed -n 1p)
$(OUT)/spectra.png: $(W)/test/mfcc.h5
	speechtools spectra $(TEST) --key "$(KEY)" | speechtools plot --curves - --ylabel 'Magnitude (dB)' -o $@
$(OUT)/tracks-clean.png: $(W)/test/everyone.h5 $(OUT)/paper.h5 $(OUT)/best.h5
	speechtools plot $^ --names reference,paper,best --audio $(TEST) --key "$(KEY)" --end 4 -o $@
$(OUT)/tracks-noisy.png: $(W)/test/everyone.h5 $(OUT)/paper-0.h5 $(OUT)/matched-0.h5 $(OUT)/best-0.h5
	speechtools add-noise $(TEST) --noise $(NOISE) --snr 0 --part test -o $@.audio
	speechtools plot $^ --names reference,paper,matched,best --audio $@.audio --key "$(KEY)" --end 4 -o $@
	rm -r $@.audio
