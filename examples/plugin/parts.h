#ifndef EXAMPLES_PLUGIN_PARTS_H_
#define EXAMPLES_PLUGIN_PARTS_H_

void add_lambert_w();
void add_stable_softplus();
void add_tape();

#endif  // EXAMPLES_PLUGIN_PARTS_H_
