#pragma once

void add_lambert_w();
void add_stable_softplus();
void add_tape();
