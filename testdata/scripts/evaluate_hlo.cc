// Records XLA's own answer for each hand-written module NAME.hlo, as the HloSnapshot NAME.snapshot.pb, and prints it.
// The entry computation's arguments are the tuple that the computation "arguments" gives.
//
// It links against the TensorFlow 2.19 of a conda-forge environment, in which TF is site-packages/tensorflow:
//
//   g++ -std=c++17 -DNDEBUG -I$TF/include -I$CONDA_PREFIX/include evaluate_hlo.cc -o evaluate_hlo \
//       -L$TF -L$CONDA_PREFIX/lib -l:libtensorflow_cc.so.2 -l:libtensorflow_framework.so.2 -lprotobuf \
//       -Wl,--as-needed $CONDA_PREFIX/lib/libabsl_*.so -Wl,--allow-shlib-undefined \
//       -Wl,--disable-new-dtags,-rpath,$TF:$CONDA_PREFIX/lib
//   ./evaluate_hlo testdata/hlo/written/*.hlo
//   ./evaluate_hlo testdata/hlo/written/printing.hlo > testdata/hlo/written/printing.txt

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

#include "xla/hlo/evaluator/hlo_evaluator.h"
#include "xla/hlo/parser/hlo_parser.h"

absl::Status Record(std::filesystem::path path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  TF_ASSIGN_OR_RETURN(auto module, xla::ParseAndReturnUnverifiedModule(text.str()));

  std::vector<xla::Literal> arguments;
  if (xla::HloComputation* source = module->GetComputationWithName("arguments")) {
    TF_ASSIGN_OR_RETURN(xla::Literal tuple, xla::HloEvaluator().Evaluate(*source, absl::Span<const xla::Literal* const>()));
    arguments = tuple.DecomposeTuple();
  }
  xla::HloSnapshot snapshot;
  std::vector<const xla::Literal*> pointers;
  for (const xla::Literal& argument : arguments) {
    pointers.push_back(&argument);
    *snapshot.add_arguments() = argument.ToProto();
  }
  TF_ASSIGN_OR_RETURN(xla::Literal result, xla::HloEvaluator().Evaluate(*module->entry_computation(), pointers));
  *snapshot.mutable_hlo()->mutable_hlo_module() = module->ToProto();
  *snapshot.mutable_result() = result.ToProto();

  std::ofstream(path.replace_extension(".snapshot.pb"), std::ios::binary) << snapshot.SerializeAsString();
  std::cout << result.shape().ToString() << ":" << result.ToString() << "\n";
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  int failures = 0;
  for (int i = 1; i < argc; i++) {
    if (absl::Status status = Record(argv[i]); !status.ok()) {
      std::cerr << argv[i] << ": " << status.message() << "\n";
      failures++;
    }
  }
  return failures > 0;
}
