# tclsh snack.tcl pitch|formant LIST runs Snack's ESPS tracker on each file. Its results are not written out.
package require sound
lassign $argv job list
snack::sound signal
set lines [open $list]
while {[gets $lines line] > 0} {
    signal read [lindex $line 1]
    if {$job eq "pitch"} {signal pitch -method esps -minpitch 50 -maxpitch 500} else {signal formant}
}
