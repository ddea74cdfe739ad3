/* All of a mutant's plugin. The library that it links has the subjects, and asks which of its faults to show.
 */
const int lb_mutant = LB_MUTANT;
