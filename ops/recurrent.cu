// An LSTM or a GRU that takes all its steps in one kernel. recurrent_whole.go launches it, and recurrent_body.go has
// its Go body. Each kernel's source is this file followed by one of the macros at its end, so a module may have the
// file several times.
//
// A unit is one element of one sequence's state. It has a run of adjacent threads, its lanes, which share the unit's
// row of each gate's weights and keep it in registers. A block has whole sequences, with their states in shared memory.
// So few threads run that each instruction adds to the time, and the layer's widths are compiled in to save them.
#ifndef OPS_RECURRENT
#define OPS_RECURRENT

namespace recurrent {

// A lane has up to Chunk columns of a row. recurrent_whole.go has the same numbers.
enum { Chunk = 8, MostSequences = 16, MostThreads = 512 };

enum Cell { LSTM, GRU, ResetFirstGRU };

// The gates, in PyTorch's order. A GRU's reset gate scales the state's share of its new gate, so that is a fourth sum.
enum { Input, Forget, Candidate, Output };
enum { Reset, Update, New, Recalled };
enum { Sums = 4 };

// Args has a kernel's arguments. The weights, the biases and the states have the direction as their first dimension,
// and a view that is absent has no elements along it. y is steps × batch × directions × hidden. A GRU has no c.
struct Args {
  const View& x;
  const void *input_weight, *hidden_weight;
  const View &input_bias, &hidden_bias;
  int sequences_per_block, reverse, onnx_order;
  void* y;
  const View& first_h;
  void* last_h;
  const View& first_c;
  void* last_c;
};

GEN_INLINE float sigmoid(float v) {
#ifdef __HIP__
  return 1 / (1 + expf(-v));
#else
  return __fdividef(1, 1 + expf(-v));  // a full division has a branch, so the gates would wait for each other
#endif
}

// A Thread is one lane of one unit. Inputs is 0 if x has been multiplied by the input weight already.
template <Cell Kind, int Type, int Inputs, int Hidden, int Lanes>
struct Thread {
  static constexpr int gates = Kind == LSTM ? 4 : 3;
  // Loads give Elements, and convert none. A conversion would wait for its load, and so hold up the next.
  typedef Pack<Type, 1> Element;
  typedef gen::Vector<Element, Chunk> Elements;
  typedef gen::Vector<float, Chunk> Floats;

  int direction, sequence, unit, lane;
  // within is the sequence's number in its block.
  int within;
  // A thread past the block's last sequence repeats the first, so that it can take part in shuffles and barriers. Of
  // the others, each unit's first lane stores.
  bool stores;
  // rows has the unit's row for each gate, within its direction.
  int rows[gates];

  Floats input_weights[gates], hidden_weights[gates];
  float biases[Sums];
  float h, c;

  GEN_INLINE Thread(const Args& args) {
    direction = blockIdx.y;
    lane = threadIdx.x % Lanes;
    unit = threadIdx.x / Lanes % Hidden;
    within = threadIdx.x / Lanes / Hidden;
    const int first = blockIdx.x * args.sequences_per_block;
    const bool spare = within >= args.sequences_per_block || first + within >= (int)args.x.shape[1];
    if (spare) within = 0;
    sequence = first + within;
    stores = !spare && lane == 0;
    EACH(g, gates) rows[g] = (args.onnx_order ? in_onnx_order(g) : g) * Hidden + unit;
  }

  static GEN_INLINE int in_onnx_order(int gate) {
    if (Kind == LSTM) return gate == Input ? 0 : gate == Output ? 1 : gate + 1;
    return gate == New ? gate : 1 - gate;
  }

  // sum_of_state says which sum has the state's share of a gate.
  static GEN_INLINE int sum_of_state(int gate) { return Kind != LSTM && gate == New ? Recalled : gate; }

  // chunk loads this lane's columns of a row, and zeros past its end. Adjacent lanes have adjacent columns.
  template <int Columns>
  GEN_INLINE Elements chunk(const Element* row, i64 stride) const {
    Elements v = {};
    const Element* own = row + lane * stride;
    EACH(i, Chunk) {
      if ((i + 1) * Lanes <= Columns || (i * Lanes < Columns && i * Lanes + lane < Columns)) v[i] = *own;
      own += Lanes * stride;
    }
    return v;
  }

  template <int Columns>
  GEN_INLINE Elements chunk_of_weight(const void* weight, int gate) const {
    return chunk<Columns>((const Element*)weight + (direction * gates * Hidden + rows[gate]) * Columns, 1);
  }

  // element loads one of a bias or a state, or gives zero if that is absent.
  GEN_INLINE Element element(const View& t, int row, int column) const {
    const Element* at = (const Element*)t.data + direction * t.strides[0] + row * t.strides[1] + column * t.strides[2];
    return t.shape[0] > 0 ? *at : Element{};
  }

  static GEN_INLINE Floats widened(const Elements& elements) {
    Floats v;
    EACH(i, Chunk) v[i] = elements[i].get(0);
    return v;
  }

  GEN_INLINE void load_layer(const Args& args) {
    Elements of_input[gates], of_state[gates];
    Element input_bias[gates], hidden_bias[gates];
    EACH(g, gates) {
      of_input[g] = chunk_of_weight<Inputs>(args.input_weight, g);
      of_state[g] = chunk_of_weight<Hidden>(args.hidden_weight, g);
      input_bias[g] = element(args.input_bias, rows[g], 0);
      hidden_bias[g] = element(args.hidden_bias, rows[g], 0);
    }
    const Element first_h = element(args.first_h, sequence, unit);
    const Element first_c = element(args.first_c, sequence, unit);

    h = first_h.get(0);
    c = first_c.get(0);
    EACH(i, Sums) biases[i] = 0;
    EACH(g, gates) {
      input_weights[g] = widened(of_input[g]);
      hidden_weights[g] = widened(of_state[g]);
      biases[g] += input_bias[g].get(0);
      biases[sum_of_state(g)] += hidden_bias[g].get(0);
    }
  }

  // fetch loads what a step needs of its row of x.
  GEN_INLINE Elements fetch(const Element* row, i64 stride) const {
    if (Inputs > 0) return chunk<Inputs>(row, stride);
    Elements v = {};
    EACH(g, gates) v[g] = row[(direction * gates * Hidden + rows[g]) * stride];
    return v;
  }

  template <int Columns>
  static GEN_INLINE float dot(float sum, const Floats& a, const Floats& b) {
    EACH(i, (Columns + Lanes - 1) / Lanes) sum = fmaf(a[i], b[i], sum);
    return sum;
  }

  // total gives each of a unit's lanes the same bits. Every thread of the block must call it.
  static GEN_INLINE float total(float v) { return lanes_sum<Lanes>(v); }

  // begin_sums sets them to this lane's part of all that does not depend on the state.
  GEN_INLINE void begin_sums(float (&sums)[Sums], const Floats& x) const {
    EACH(i, Sums) {
      const float whole = Inputs == 0 && i < gates ? biases[i] + x[i] : biases[i];
      sums[i] = lane == 0 ? whole : 0;
    }
    EACH(g, gates) sums[g] = dot<Inputs>(sums[g], input_weights[g], x);
  }

  // A State is the block's sequences in shared memory, with each lane's columns side by side.
  typedef Floats State[MostSequences * Lanes];

  GEN_INLINE void share(State& state, float v) const {
    if (stores) state[within * Lanes + unit % Lanes][unit / Lanes] = v;
  }

  GEN_INLINE Floats chunk_of_state(const State& state) const { return state[within * Lanes + lane]; }

  // finish_step adds the state's share to the sums, and updates h and c. A GRU that resets first works in scaled.
  GEN_INLINE void finish_step(float (&sums)[Sums], const State& state, State& scaled) {
    const Floats old = chunk_of_state(state);
    EACH(g, Kind == ResetFirstGRU ? 2 : gates) {
      sums[sum_of_state(g)] = dot<Hidden>(sums[sum_of_state(g)], hidden_weights[g], old);
    }
    if constexpr (Kind == LSTM) {
      EACH(i, Sums) sums[i] = total(sums[i]);
      c = sigmoid(sums[Forget]) * c + sigmoid(sums[Input]) * tanhf(sums[Candidate]);
      h = sigmoid(sums[Output]) * tanhf(c);
    } else {
      EACH(i, Kind == GRU ? Sums : gates) sums[i] = total(sums[i]);
      const float reset = sigmoid(sums[Reset]), update = sigmoid(sums[Update]);
      float recalled = reset * sums[Recalled];
      if constexpr (Kind == ResetFirstGRU) {
        share(scaled, reset * h);
        __syncthreads();
        recalled = total(dot<Hidden>(sums[Recalled], hidden_weights[New], chunk_of_state(scaled)));
      }
      const float candidate = tanhf(sums[New] + recalled);
      h = candidate + update * (h - candidate);
    }
  }

  GEN_INLINE void run(const Args& args) {
    // Steps take turns with the first two, so that each needs only one barrier. The columns past a state's end stay 0.
    __shared__ State states[3];
    if constexpr (Hidden % Lanes != 0) {
      for (int i = threadIdx.x; i < args.sequences_per_block * Lanes; i += blockDim.x) {
        EACH(which, 3) states[which][i] = Floats{};
      }
      __syncthreads();
    }

    const View& x = args.x;
    const i64 steps = x.shape[0], batch = x.shape[1], directions = gridDim.y;
    const bool backward = args.reverse || direction == 1;
    const i64 first = backward ? steps - 1 : 0, onward = backward ? -1 : 1;
    const i64 x_stride = onward * x.strides[0], y_stride = onward * batch * directions * Hidden;
    const Element* input = (const Element*)x.data + first * x.strides[0] + sequence * x.strides[1];
    Element* output = (Element*)args.y + ((first * batch + sequence) * directions + direction) * Hidden + unit;
    await_inputs();

    Elements fetched = fetch(input, x.strides[2]);
    load_layer(args);
    // There is at least one step. With a test ahead of the loop, the compiler would put off some of those loads.
    i64 left = steps;
#pragma unroll 1
    do {
      State& state = states[left & 1];
      share(state, h);
      float sums[Sums];
      begin_sums(sums, widened(fetched));
      left--;
      if (left > 0) input += x_stride;
      fetched = fetch(input, x.strides[2]);  // for the next step
      __syncthreads();
      finish_step(sums, state, states[2]);
      if (stores) output->set(0, h);
      output += y_stride;
    } while (left > 0);

    if (stores) {
      const i64 at = (direction * batch + sequence) * Hidden + unit;
      reprise::store(args.last_h, Type, at, h);
      if constexpr (Kind == LSTM) reprise::store(args.last_c, Type, at, c);
    }
  }
};

}  // namespace recurrent

// The arguments that follow a kernel's name are those of Thread.
#define RECURRENT_PARAMS                                                                                           \
  View x, const void *input_weight, const void *hidden_weight, View input_bias, View hidden_bias, int sequences,   \
      int reverse, int onnx_order, void *y, View first_h, void *last_h

#define RECURRENT_BODY(first_c, last_c, ...)                                                                       \
  start_next();                                                                                                    \
  const recurrent::Args args = {x, input_weight, hidden_weight, input_bias, hidden_bias, sequences, reverse,       \
                                onnx_order, y, first_h, last_h, first_c, last_c};                                  \
  recurrent::Thread<__VA_ARGS__>(args).run(args);

#define LSTM_KERNEL(name, ...)                                                                                     \
  extern "C" __global__ void __launch_bounds__(recurrent::MostThreads)                                             \
      name(RECURRENT_PARAMS, View first_c, void* last_c) {                                                         \
    RECURRENT_BODY(first_c, last_c, __VA_ARGS__)                                                                   \
  }

#define GRU_KERNEL(name, ...)                                                                                      \
  extern "C" __global__ void __launch_bounds__(recurrent::MostThreads) name(RECURRENT_PARAMS) {                    \
    RECURRENT_BODY(first_h, nullptr, __VA_ARGS__)                                                                  \
  }

#endif
